from npuflow.cli import main

main()
