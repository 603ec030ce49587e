"""From a file to a table.

`formats` takes a file apart. A text file or a workbook becomes a `grid` of cells, in which `layout` finds the table,
by the `likeness` of each row to those below and by its `footers`. Then `values` reads each of its columns as numbers,
dates or categories. Parquet and ARFF state their own types.
`frames` puts the columns together, and `table` is what users call.
"""
