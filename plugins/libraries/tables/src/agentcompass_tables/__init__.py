from agentcompass_tables.cells import read_list, read_number, read_size
from agentcompass_tables.hub import OfficialSetParams, download
from agentcompass_tables.table import Row, read_table

__all__ = [
    "OfficialSetParams",
    "Row",
    "download",
    "read_list",
    "read_number",
    "read_size",
    "read_table",
]
