from glioma_server.cli import main

main()
