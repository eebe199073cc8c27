package train

import (
	"fmt"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Legend has a line for each binary label, which says what class its column of [Predictor.WriteCSV] is the probability of.
// The columns of other tasks name their classes.
func (p *Predictor) Legend() (lines []string) {
	heads := p.description.Encoding.Heads()
	columns := headerOf(heads)
	for _, head := range heads {
		if head.Task == feature.Binary {
			lines = append(lines, fmt.Sprintf("column %s is the probability of %s = %s, the positive class",
				source.Show(columns[0]), source.Show(head.Name), source.Quote(head.Classes[1])))
		}
		columns = columns[len(predictionColumns(head)):]
	}
	return lines
}
