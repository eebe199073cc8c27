package bench

import (
	"cmp"
	"context"
	"io"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
)

// rawTCP returns the GB/s of dense's traffic on bare sockets within this process, with no arithmetic.
// Each client takes so many steps, after one to warm up.
func rawTCP(ctx context.Context, clients, steps int) (float64, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	// Pages that were never written would all be one page.
	weights := make([]byte, denseShards*shardBytes())
	for i := range weights {
		weights[i] = byte(i)
	}
	var ends []func(shard int) error
	var connections []net.Conn
	hangUp := func() {
		for _, connection := range connections {
			connection.Close()
		}
	}
	defer hangUp()
	for range clients {
		client, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			return 0, err
		}
		connections = append(connections, client)
		server, err := listener.Accept()
		if err != nil {
			return 0, err
		}
		connections = append(connections, server)
		ends = append(ends, rawClient(client), rawServer(server, weights))
	}
	exchange := func(steps int) error {
		group, ctx := errgroup.WithContext(ctx)
		for _, end := range ends {
			group.Go(func() error {
				for i := range steps * denseShards {
					if err := cmp.Or(end(i%denseShards), ctx.Err()); err != nil {
						hangUp()
						return err
					}
				}
				return nil
			})
		}
		return group.Wait()
	}
	if err := exchange(1); err != nil {
		return 0, err
	}
	start := time.Now()
	err = exchange(steps)
	return float64(clients*steps) * denseGBPerStep() / time.Since(start).Seconds(), err
}

func rawClient(connection net.Conn) func(shard int) error {
	buffer := make([]byte, shardBytes())
	return func(int) error {
		if _, err := io.ReadFull(connection, buffer); err != nil {
			return err
		}
		_, err := connection.Write(buffer)
		return err
	}
}

func rawServer(connection net.Conn, weights []byte) func(shard int) error {
	buffer := make([]byte, shardBytes())
	return func(shard int) error {
		if _, err := connection.Write(weights[shard*shardBytes():][:shardBytes()]); err != nil {
			return err
		}
		_, err := io.ReadFull(connection, buffer)
		return err
	}
}
