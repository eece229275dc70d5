"""From a path to a typed DataFrame, without a silent misread.

`opening.open_table` finds the files and their format, and gives a `Table` of the cells as they are
stored. `conversion.read_columns` then gives the columns that a command needs their types.
"""
