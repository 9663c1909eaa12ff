from agentcompass_tables.cells import read_list, read_number, read_size
from agentcompass_tables.table import Row, read_table

__all__ = ["Row", "read_list", "read_number", "read_size", "read_table"]
