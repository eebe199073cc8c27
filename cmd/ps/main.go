// Command ps is a parameter server.
package main

import (
	"os"

	"github.com/muster/muster/cmd/internal/cli"
)

func main() { os.Exit(cli.Execute(cli.Server(), os.Args[1:])) }
