//go:build !linux

package rpc

import "net"

func withRawIO(conn net.Conn) net.Conn { return conn }
