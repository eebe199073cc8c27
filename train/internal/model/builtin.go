package model

import (
	"errors"
	"fmt"

	"github.com/muster/muster/train/internal/feature"
)

// These types predict labels, and are sums of the same few terms.
func init() {
	Register(Definition{
		Name:       "linear",
		DefaultFor: (*feature.Encoding).Sparse,
		Build:      terms{linear: true, tune: tuneLinear}.build,
	})
	Register(Definition{
		Name: "fm", Embeds: true, DimIsForKeys: true,
		Arrange: pairAll,
		Build:   terms{linear: true, tune: tunePairs}.build,
	})
	Register(Definition{
		Name: "mf", Embeds: true, PairsIDs: true,
		Sizes:    func(*feature.Encoding) (int, []int) { return 64, nil },
		Arrange:  pairTwo,
		Describe: describePair,
		Build:    terms{linear: true, tune: tuneFactors}.build,
	})
	Register(Definition{
		Name: "mlp", Embeds: true, Layered: true, DimIsForKeys: true, Unweighted: true,
		DefaultFor: func(enc *feature.Encoding) bool { return len(enc.Fields) == 0 },
		Build:      terms{deep: true, tune: tuneLayers}.build,
	})
	Register(Definition{
		Name: "deepfm", Embeds: true, Layered: true, DimIsForKeys: true,
		DefaultFor: func(enc *feature.Encoding) bool {
			return len(enc.Fields) > 0 && !enc.Sparse() && enc.Task != feature.Retrieval
		},
		Arrange: pairAll,
		// Its three parts all correct the same error.
		StoppingRate: 0.6,
		Build:        terms{linear: true, deep: true, tune: tunePairs}.build,
	})
}

func pairAll(s *Spec, enc *feature.Encoding) error {
	// Past this many fields, the weights of their pairs would cost more than all else. A warm start keeps them.
	const mostWeighted = 64
	s.PairFields = AllFields(len(enc.Fields))
	worthwhile := len(enc.Fields) <= mostWeighted && s.Evidence.Rows > 0 && !enc.Sparse()
	s.WeightedPairs = s.WeightedPairs && len(enc.Fields) > 1 || worthwhile && len(enc.Fields) > 2
	return nil
}

// pairTwo pairs the user with the item, or all sparse features.
func pairTwo(s *Spec, enc *feature.Encoding) error {
	s.PairFields = enc.PairFields()
	if s.PairFields == nil {
		return errors.New("mf needs two categorical columns, such as a user and an item: name them with --user and --item")
	}
	return nil
}

func describePair(s Spec, enc *feature.Encoding) string {
	if enc.Sparse() {
		return ""
	}
	return fmt.Sprintf(" for %q and %q", enc.Fields[s.PairFields[0]].Name, enc.Fields[s.PairFields[1]].Name)
}
