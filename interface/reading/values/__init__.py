"""From a column of cells to numbers, dates, times or categories."""
