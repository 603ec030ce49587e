"""From a file to a table.

`formats` takes a file apart. A text file or a workbook becomes a `grid` of cells, in which `layout` finds the table,
and `values` reads each of its columns as numbers, dates or categories. Parquet and ARFF state their own types.
`frames` puts the columns together, and `table` is what users call.
"""
