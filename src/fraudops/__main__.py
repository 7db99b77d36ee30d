import sys

from fraudops.cli.main import main

sys.exit(main())
