from bsfnum.cli import main

raise SystemExit(main())
