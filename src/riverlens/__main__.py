from riverlens.cli import main

main()
