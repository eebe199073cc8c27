// Command muster trains models on a local cluster, and inspects and uses them.
package main

import (
	"os"

	"github.com/muster/muster/cmd/internal/bench"
	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/cmd/internal/demo"
	"github.com/muster/muster/cmd/internal/pyprogram"
)

// run is a variable so that profiled.go can wrap it.
var run = func() int {
	if len(os.Args) > 1 && os.Args[1] == pyprogram.Command {
		pyprogram.Main()
	}
	root := cli.MusterWith(bench.Command(), cli.Demo{Cluster: demo.Cluster(), Program: demo.Program, Follow: demo.Follow})
	return cli.Execute(root, os.Args[1:])
}

func main() { os.Exit(run()) }
