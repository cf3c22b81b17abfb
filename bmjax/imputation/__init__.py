"""Learning a machine from a table's known cells, and asking it for the unknown ones.

Rows are held as *bins*: one small number for each column's unit, or -1 where that is unknown.
Arrays are padded to round sizes, so that tables of about one shape share their compiled programs.
"""
