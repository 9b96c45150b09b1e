"""Converts a frozen graph for a device that takes only Caffe, and says what had to be rewritten.

python tensorflow_to_caffe.py models/shapes.pb 'image[1,20,20,3]' shapes.caffemodel
"""

import sys

import modelport

graph, inputs, output = sys.argv[1:]
try:
    report = modelport.convert(graph, output, inputs=inputs)
except modelport.UnsupportedError as error:
    sys.exit(f"Stock Caffe cannot express {sorted({problem.op for problem in error.problems})}.\n{error}")
print(f"Wrote {' and '.join(report.written)}")
for rewrite, count in report.rewrites.items():
    print(f"  {count} x {rewrite}")
