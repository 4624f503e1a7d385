"""General English, as requests and tool names use it. Nothing here names a product."""

_STOP_WORDS = """
a an the and or but if then than so as of to in into at by for with from about this that these
those it its is are was were be been being am do does did have has had having i me my mine we us
our you your he him his she her they them their there here can could would should will shall may
might must please thanks thank also additionally just very really some any such what which who
whom whose how why when where s t m d ll ve re don want need like help hi hello kindly mcp
"""

_ACTIONS = """
create add new make insert generate register open start post build
get fetch retrieve read show view display describe obtain give see lookup load detail info
list show enumerate browse all display
search find query lookup look locate discover filter
update edit modify change set patch alter rename adjust replace
delete remove drop erase destroy clear purge discard trash
send post publish submit notify share
run execute invoke trigger launch start
stop cancel abort terminate kill halt end close
write save store persist export put
check verify validate test inspect
convert transform translate turn
calculate compute count estimate
copy duplicate clone
move transfer relocate
download fetch pull
upload attach import
analyze analyse analysis evaluate assess review
recommend suggest recommendation advice
"""

_THINGS = """
email mail inbox
image picture photo img
folder directory dir
repository repo
database db
document doc documentation
configuration config settings
information info details
issue ticket bug
meeting event appointment
message msg chat
spreadsheet sheet workbook worksheet
website site webpage page url web
user person people member
task todo
application app
environment env
statistics stats metrics
latest recent newest current
price cost quote
movie film
song music track
job career
organization org company
article news headline
location place address
"""

STOP_WORDS = frozenset(_STOP_WORDS.split())
ACTIONS = tuple(line.split() for line in _ACTIONS.strip().splitlines())
THINGS = tuple(line.split() for line in _THINGS.strip().splitlines())
