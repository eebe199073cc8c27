// Command churn writes the made-up customers of docs/tutorial.md into a folder.
//
//	go run ./examples/churn DIR
package main

import (
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
)

var (
	plans     = []string{"basic", "plus", "family"}
	planRisks = []float64{0.9, -0.2, -1.1}
)

// customers returns a CSV file. Whether one leaves depends on every column but the first.
func customers(first, count int, labelled bool) []byte {
	text := []byte("customer,plan,store,months,tickets")
	if labelled {
		text = append(text, ",left"...)
	}
	random := rand.New(rand.NewPCG(uint64(first), 0))
	for id := first; id < first+count; id++ {
		plan, store, months, tickets := random.IntN(len(plans)), 100+random.IntN(40), 1+random.IntN(60), int(1.5*random.ExpFloat64())
		text = fmt.Appendf(text, "\nc%05d,%s,%d,%d,%d", id, plans[plan], store, months, tickets)
		risk := planRisks[plan] + 1.5*math.Sin(float64(store*store)) - 0.06*float64(months) + 0.6*float64(tickets)
		if labelled && random.Float64() < 1/(1+math.Exp(-risk)) {
			text = append(text, ",yes"...)
		} else if labelled {
			text = append(text, ",no"...)
		}
	}
	return append(text, '\n')
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: churn DIR")
	}
	dir := os.Args[1]
	write := func(name string, text []byte) error { return os.WriteFile(filepath.Join(dir, name), text, 0o666) }
	if err := errors.Join(
		os.MkdirAll(dir, 0o777),
		write("customers.csv", customers(1, 20_000, true)),
		write("later.csv", customers(20_001, 5_000, true)),
		write("new.csv", customers(25_001, 4, false)),
	); err != nil {
		log.Fatal(err)
	}
}
