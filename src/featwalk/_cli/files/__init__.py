"""Tables and the result file, from and to disk.

``opening`` finds a file's format. CSV, workbooks and ARFF become a ``Sheet`` of text, whose
columns ``columns`` reads as numbers, dates or categories. Parquet and libsvm have types of their
own. ``picking`` takes the wanted columns from any of them, and ``reading`` makes those a table.
``cutting`` copies some columns to a new file.
"""
