"""The file that `sparkboost submit` hands to spark-submit.

It has a folder to itself because Python puts a script's folder first on the import path, where
its neighbours would hide modules of the standard library.
"""
