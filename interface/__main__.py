from epicurus.command.main import main

raise SystemExit(main())
