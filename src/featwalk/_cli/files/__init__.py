"""Tables from and to files, for the commands.

`reader.read_file` gives a command its X and y:

1. ``formats`` tells the format by the content. ``csv_file``, ``workbook``, ``arff_file`` and
   ``parquet_file`` each give a `Sheet`: a header, and any of its columns as Arrow arrays.
2. ``columns`` infers the type of each column that the flags ask for, with ``dates``.
3. ``reader`` drops the rows without a target, has ``totals`` look for a row of totals, and
   returns an Arrow table. A ``libsvm_file`` skips the first two steps, and stays sparse.

``writer`` copies some of a file's columns for ``apply``. This module imports nothing, so that
``--help`` is instant.
"""
