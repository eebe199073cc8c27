package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
)

// source makes up rows. Each has its cells, with a comma before each, and the true log odds of its label.
type source struct {
	columns int
	next    func(cells []byte) (row []byte, logOdds float64)
}

// tenFields has strong main effects, and weaker interactions of rank 4 between every two of ten skewed columns.
func tenFields(random *rand.Rand) source {
	const rank, skew, base, mainDeviation, pairDeviation = 4, 0.7, -1, 1.5, 0.8
	sizes := []int{300, 200, 200, 100, 100, 50, 50, 30, 20, 20}
	type value struct {
		below, effect float64
		vector        []float64
	}
	fields := make([][]value, len(sizes))
	for f, size := range sizes {
		var total float64
		for v := range size {
			total += math.Pow(float64(v+1), -skew)
			fields[f] = append(fields[f], value{total, random.NormFloat64(), normals(random, rank)})
		}
	}
	count := float64(len(sizes))
	mainScale, pairScale := mainDeviation/math.Sqrt(count), pairDeviation/math.Sqrt(rank*count*(count-1)/2)
	return source{len(sizes), func(row []byte) ([]byte, float64) {
		logOdds, sum := float64(base), make([]float64, rank)
		for _, values := range fields {
			drawn := random.Float64() * values[len(values)-1].below
			at, _ := slices.BinarySearchFunc(values, drawn, func(v value, x float64) int { return cmp.Compare(v.below, x) })
			row = fmt.Appendf(row, ",v%d", at)
			logOdds += mainScale * values[at].effect
			for k, x := range values[at].vector {
				logOdds += pairScale * x * sum[k]
				sum[k] += x
			}
		}
		return row, logOdds
	}}
}

// manyNumbers has 500 normal columns, of which so many have a slope.
func manyNumbers(random *rand.Rand, useful int) source {
	const columns, deviation = 500, 3.5
	slopes := normals(random, useful)
	return source{columns, func(row []byte) ([]byte, float64) {
		var sum, squares float64
		for i, x := range normals(random, columns) {
			row = fmt.Appendf(row, ",%.3f", x)
			if i < useful {
				sum += slopes[i] * x
				squares += slopes[i] * slopes[i]
			}
		}
		return row, deviation * sum / math.Sqrt(squares)
	}}
}

func normals(random *rand.Rand, count int) []float64 {
	values := make([]float64, count)
	for i := range values {
		values[i] = random.NormFloat64()
	}
	return values
}

// write writes so many rows as CSV, and returns the AUC of their true odds, which no model can expect to beat.
func (s source) write(random *rand.Rand, path string, rows int) (best float64, err error) {
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	out, line := bufio.NewWriter(file), []byte("label")
	for i := range s.columns {
		line = fmt.Appendf(line, ",f%d", i)
	}
	var byLabel [2][]float64
	for range rows {
		// A failed write is reported by Flush.
		_, _ = out.Write(append(line, '\n'))
		var logOdds float64
		line, logOdds = s.next(append(line[:0], '0'))
		if random.Float64() < 1/(1+math.Exp(-logOdds)) {
			line[0] = '1'
		}
		byLabel[line[0]-'0'] = append(byLabel[line[0]-'0'], logOdds)
	}
	_, _ = out.Write(append(line, '\n'))
	return auc(byLabel[0], byLabel[1]), errors.Join(out.Flush(), file.Close())
}

// auc is for scores without ties.
func auc(negatives, positives []float64) float64 {
	slices.Sort(negatives)
	var won float64
	for _, score := range positives {
		below, _ := slices.BinarySearch(negatives, score)
		won += float64(below)
	}
	return won / float64(len(negatives)) / float64(len(positives))
}
