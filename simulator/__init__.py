"""Makes up the life of a source and a target from a seed, and runs the tabdelta command beside it.

A `Plan` fixes what the two tables look like. A `History` then lets the `Source` and the `Target`
change, and loads one into the other by a method, often under an interference. After each run, `judge`
compares what the servers held before and after, and raises a `Fault` if a rule was broken.
"""
