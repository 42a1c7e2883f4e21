import sys

from refcvar.cli import main

sys.exit(main())
