"""HTML as a tree. Strings only ever become text or attribute values, so none can add markup."""

from xml.etree.ElementTree import Element

from toolcrib.cli.terminal import plain


def tag(name: str, /, *children: Element | str | None, **attributes: str | float) -> Element:
    """`tag("p.a.b", ...)` has the classes a and b. `aria_label` is written `aria-label`."""
    name, *classes = name.split(".")
    element = Element(name, {key.replace("_", "-"): str(it) for key, it in attributes.items()})
    if classes:
        element.set("class", " ".join(classes))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + plain(child)
        elif child:
            element.text = (element.text or "") + plain(child)
    return element
