import os

# A fault in the analysis must fail the test, not turn into a DET001 finding.
os.environ["DETLINT_DEBUG"] = "1"
