package metric

import "github.com/muster/muster/train/internal/feature"

// mostScored bounds the scores in a [Scored], so that it fits in one message whatever the number of heads.
const mostScored = 1 << 20

// Scored holds rows with their scores. Unlike [Tallies] it can drop its oldest rows, so it serves as a window on a stream.
// The zero value is empty.
type Scored struct {
	// Scores and Labels have an entry for each head of each row. A head with many classes would need too much room,
	// so its score is the row's log loss, and its label is 1 if the best class was right.
	Scores, Labels []float32
	// Weights has an entry for each row, and so has Groups unless it is empty.
	Weights []float32
	Groups  []uint64
}

// Add appends a batch. It has the given share of a binary task's negatives, so each of those stands for several.
func (s *Scored) Add(heads []feature.Head, rows *feature.Rows, scores []float32, negativesKept float64) {
	width := len(scores) / rows.Len()
	for i := range rows.Len() {
		for h := range heads {
			own, label := heads[h].Scores(scores[i*width:]), rows.Label(i, h)
			score := own[0]
			if heads[h].Task == feature.Multiclass && !feature.Missing(label) {
				var one Tally
				one.Add(feature.Multiclass, own, label, 1)
				score, label = float32(one.Loss), float32(one.Correct)
			}
			s.Scores, s.Labels = append(s.Scores, score), append(s.Labels, label)
		}
		weight := rows.Weight(i)
		if rows.Label(i, 0) == 0 {
			weight /= negativesKept
		}
		s.Weights = append(s.Weights, float32(weight))
	}
	s.Groups = append(s.Groups, rows.Groups...)
}

// AddSampled appends a batch of retrieval. Its rows have no scores of their own, so each gets the batch's mean loss.
func (s *Scored) AddSampled(rows *feature.Rows, loss, weight float64) {
	if weight == 0 {
		return
	}
	for i := range rows.Len() {
		s.Scores, s.Labels = append(s.Scores, float32(loss/weight)), append(s.Labels, 1)
		s.Weights = append(s.Weights, float32(rows.Weight(i)))
	}
}

// SampledMetrics sums up the rows of [Scored.AddSampled].
func (s *Scored) SampledMetrics() map[string]float64 {
	var loss, weight float64
	for i, w := range s.Weights {
		loss, weight = loss+float64(w)*float64(s.Scores[i]), weight+float64(w)
	}
	if weight == 0 {
		return nil
	}
	return map[string]float64{"sampled_loss": loss / weight}
}

// Append adds later rows.
func (s *Scored) Append(later *Scored) {
	s.Scores, s.Labels = append(s.Scores, later.Scores...), append(s.Labels, later.Labels...)
	s.Weights, s.Groups = append(s.Weights, later.Weights...), append(s.Groups, later.Groups...)
}

// KeepLast drops all but a number of rows. It moves none, so an earlier copy of s stays valid.
func (s *Scored) KeepLast(heads, rows int) {
	dropped := max(len(s.Weights)-min(rows, mostScored/heads), 0)
	s.Scores, s.Labels = s.Scores[dropped*heads:], s.Labels[dropped*heads:]
	s.Weights, s.Groups = s.Weights[dropped:], s.Groups[min(dropped, len(s.Groups)):]
}

// Tallies sums up the rows.
func (s *Scored) Tallies(heads []feature.Head) *Tallies {
	t := &Tallies{Rows: int64(len(s.Weights))}
	for at, label := range s.Labels {
		if feature.Missing(label) {
			continue
		}
		i, h := at/len(heads), at%len(heads)
		weight := float64(s.Weights[i])
		if heads[h].Task == feature.Multiclass {
			t.Head(h).addJudged(float64(s.Scores[at]), label == 1, weight)
			continue
		}
		t.addHead(heads, h, s.Scores[at:at+1], label, weight, s.Groups[min(i, len(s.Groups)):])
	}
	return t
}

// addJudged counts a row whose loss is known.
func (t *Tally) addJudged(loss float64, correct bool, weight float64) {
	t.count(weight)
	t.Loss += weight * loss
	if correct {
		t.Correct += weight
	}
}
