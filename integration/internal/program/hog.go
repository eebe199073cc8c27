package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/muster/muster/coordinator"
)

// hog takes a GiB at once, which is faster than the status can follow.
func hog(context.Context, *coordinator.Coordinator) error {
	fmt.Println(len(bytes.Repeat([]byte{1}, 1<<30)))
	return nil
}
