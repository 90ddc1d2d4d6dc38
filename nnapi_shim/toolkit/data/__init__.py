"""What users feed a model and get from it: arrays, photos and labels.

A file that is of no use raises ValueError, whose message leaves the file's name to the caller.
"""
