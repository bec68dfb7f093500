"""Tables and the result file, from and to disk.

``opening`` finds a file's format. CSV, workbooks and ARFF become a ``Sheet`` of text, whose
columns ``columns`` reads as numbers, dates or categories. Parquet and libsvm have types of their
own. ``reading`` makes a table of any of them, and ``cutting`` copies some of their columns.
"""
