"""What the commands, benchmarks and tests do with whole .tflite files, through a TFLite host.

They write and open models and packages, feed them, judge their answers, time and schedule them.
The delegate imports none of this.
"""
