package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

const (
	// The first userIDs of the fields, and the first userNumbers of the numeric columns, describe the user. The others describe the item.
	userIDs, userNumbers = fields / 2, 7
	// distinctSamples is how many different requests a load cycles through.
	distinctSamples = 64
)

// servingData draws rows in the shape of ctr, with a column for each field and each number.
type servingData struct {
	random *rand.Rand
	// weights has the running sums of the chances of one field's ids.
	weights zipf
}

func newServingData(seed uint64) *servingData {
	return &servingData{random: rand.New(rand.NewPCG(seed, 2)), weights: newZipf()[:tableRows/fields]}
}

func (d *servingData) id() int64 {
	rank, _ := slices.BinarySearch(d.weights, d.random.Float64()*d.weights[len(d.weights)-1])
	return int64(rank)
}

func (d *servingData) number() float32 { return float32(d.random.NormFloat64()) }

func idColumn(i int) string     { return fmt.Sprint("id", i) }
func numberColumn(i int) string { return fmt.Sprint("number", i) }

func columnNames(name func(int) string, count int) string {
	names := make([]string, count)
	for i := range names {
		names[i] = name(i)
	}
	return strings.Join(names, ",")
}

// csv draws clicks that depend on the first number, and on the first id of the user and of the item.
func (d *servingData) csv(rows int) []byte {
	text := []byte(columnNames(idColumn, fields) + "," + columnNames(numberColumn, numericColumns) + ",clicked\n")
	for range rows {
		odds := -1.0
		for i := range fields {
			id := d.id()
			if i%userIDs == 0 {
				odds += float64(id % 2)
			}
			text = append(strconv.AppendInt(text, id, 10), ',')
		}
		for i := range numericColumns {
			x := float64(d.number())
			if i == 0 {
				odds += x
			}
			text = append(strconv.AppendFloat(text, x, 'f', 4, 64), ',')
		}
		text = append(strconv.AppendBool(text, d.random.Float64() < sigmoid(odds)), '\n')
	}
	return text
}

// input is a tensor of a request. It has either ids or numbers.
type input struct {
	name    string
	shape   []int64
	ids     []int64
	numbers []float32
}

// sample is the columns of one user and some items. Those of the user have one value each.
type sample struct {
	ids, numbers []input
}

func (d *servingData) samples(rows int) []sample {
	lengthOf := func(ofUser bool) int {
		if ofUser {
			return 1
		}
		return rows
	}
	samples := make([]sample, distinctSamples)
	for s := range samples {
		for i := range fields {
			ids := draw(lengthOf(i < userIDs), d.id)
			samples[s].ids = append(samples[s].ids, input{name: idColumn(i), shape: []int64{int64(len(ids))}, ids: ids})
		}
		for i := range numericColumns {
			numbers := draw(lengthOf(i < userNumbers), d.number)
			column := input{name: numberColumn(i), shape: []int64{int64(len(numbers))}, numbers: numbers}
			samples[s].numbers = append(samples[s].numbers, column)
		}
	}
	return samples
}

func draw[T any](count int, next func() T) []T {
	values := make([]T, count)
	for i := range values {
		values[i] = next()
	}
	return values
}

// named has an input for each column.
func (s sample) named() []input { return slices.Concat(s.ids, s.numbers) }

// packed has the same values in four matrices.
func (s sample) packed() []input {
	return []input{
		pack("user_ids", s.ids[:userIDs]), pack("item_ids", s.ids[userIDs:]),
		pack("user_numbers", s.numbers[:userNumbers]), pack("item_numbers", s.numbers[userNumbers:]),
	}
}

func pack(name string, columns []input) input {
	rows := columns[0].shape[0]
	matrix := input{name: name, shape: []int64{rows, int64(len(columns))}}
	for row := range rows {
		for _, c := range columns {
			if c.ids != nil {
				matrix.ids = append(matrix.ids, c.ids[row])
			} else {
				matrix.numbers = append(matrix.numbers, c.numbers[row])
			}
		}
	}
	return matrix
}
