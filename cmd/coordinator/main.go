// Command coordinator runs a training job on workers and servers that are started apart from it.
package main

import (
	"os"

	"github.com/muster/muster/cmd/internal/cli"
)

func main() { os.Exit(cli.Execute(cli.Coordinator(), os.Args[1:])) }
