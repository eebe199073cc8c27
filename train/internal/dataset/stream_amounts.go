package dataset

import "github.com/muster/muster/train/internal/feature"

// bindAmounts readies the reading of amounts for the file that has just been bound.
func (s *Stream) bindAmounts() {
	if !s.want.Amounts {
		return
	}
	s.amounts = s.amounts[:0]
	for _, cell := range s.textCells {
		s.amounts = append(s.amounts, s.encoder.NewAmountReader(cell))
	}
	if s.batch.Amounts == nil {
		s.batch.Amounts = make([][]feature.Amount, len(s.amounts))
	}
}

// placeRow gives the batch's newest row its number and its amounts.
func (s *Stream) placeRow() {
	row := s.batch.Rows.Len() - 1
	s.batch.Numbers = append(s.batch.Numbers[:row], s.rows+s.bad.count)
	s.rows++
	for i, reader := range s.amounts {
		s.batch.Amounts[i] = append(s.batch.Amounts[i][:row], reader.Read(&s.record))
	}
}
