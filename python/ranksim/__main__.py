import sys

from ranksim._cli import main

sys.exit(main())
