"""Pure decisions about tools: names, schemas, results and how they reach the model."""
