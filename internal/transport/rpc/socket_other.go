//go:build !linux

package rpc

import "net"

func quickened(conn net.Conn) net.Conn { return conn }
