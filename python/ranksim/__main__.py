import sys

from ranksim._script import main

sys.exit(main())
