"""Call one function of a benchmark, in any environment, and write what it returns as JSON.

python child.py OUT MODULE FUNCTION ARGUMENTS
"""

import json
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    out, module, function, arguments = sys.argv[1:]
    result = getattr(import_module(module), function)(*json.loads(arguments))
    Path(out).write_text(json.dumps(result))
