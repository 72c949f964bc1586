import sys

from firsttoken.cli.main import main

sys.exit(main())
