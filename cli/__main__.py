from scellis.cli.main import main

main()
