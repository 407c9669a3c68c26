package reach

import (
	"math/bits"
	"regexp"
	"strings"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A Call is a request's place in an API.
type Call struct{ Method, Path, Model, Operation string }

// The features of a call. The segments of its path follow these, and the last has all the rest of it.
const (
	featureMethod = iota
	featureModel
	featureOperation
	firstSegment
	features = 12
)

// A Kind is a hash of each feature of a [Call], the same in every process. A missing feature is 0.
type Kind [features]uint32

// Kind returns c's features.
func (c Call) Kind() (k Kind) {
	c.each(func(feature int, text string) { k[feature] = hash(text) })
	return k
}

// each calls f with every feature that c has.
func (c Call) each(f func(feature int, text string)) {
	f(featureMethod, c.Method)
	f(featureModel, c.Model)
	f(featureOperation, c.Operation)
	rest, more := strings.TrimPrefix(c.Path, "/"), true
	for i := firstSegment; more; i++ {
		segment := rest
		more = i < features-1
		if more {
			segment, rest, more = strings.Cut(rest, "/")
		}
		f(i, segment)
	}
}

// hash is FNV-1a, but 0 for no text.
func hash(text string) uint32 {
	const offset, prime = 2166136261, 16777619
	if text == "" {
		return 0
	}
	h := uint32(offset)
	for i := range len(text) {
		h = (h ^ uint32(text[i])) * prime
	}
	return h
}

// Route is the same for calls that differ only in their operation, or in segments with
// a digit, which are taken for ids. The ledger stores it.
func (c Call) Route() uint64 {
	const offset, prime = 14695981039346656037, 1099511628211 // FNV-1a's
	h := uint64(offset)
	for _, s := range [...]string{c.Model, c.Method} {
		for i := range len(s) {
			h = (h ^ uint64(s[i])) * prime
		}
		h *= prime
	}
	before, id := h, false // the hash before this segment, and whether it is an id
	for i := range len(c.Path) {
		switch b := c.Path[i]; {
		case b == '/':
			h = (h ^ '/') * prime
			before, id = h, false
		case '0' <= b && b <= '9':
			h, id = before*prime, true
		case !id:
			h = (h ^ uint64(b)) * prime
		}
	}
	return h
}

// Shape is the same for calls that differ only in ids. It says what a call is likely
// to cost and how long it takes, but never which limits cover it.
func (c Call) Shape() gate.Shape {
	return gate.Shape(c.Route() + uint64(hash(strings.TrimRight(c.Operation, "-0123456789"))))
}

// A Pattern is the calls that have some features in common. The ledger stores it under these fields' names.
type Pattern struct {
	Kind Kind
	Wild uint16 // a bit for each feature that may have any value
}

// differs returns the features in which p has one value and k another.
func (p *Pattern) differs(k *Kind) (mask uint16) {
	for i := range k {
		if p.Kind[i] != k[i] {
			mask |= 1 << i
		}
	}
	return mask &^ p.Wild
}

// shares returns how many features of k's p names, and whether k matches p.
func (p *Pattern) shares(k *Kind) (n int, matches bool) {
	differs := p.differs(k)
	return features - bits.OnesCount16(differs|p.Wild), differs == 0
}

// wide reports whether p's calls may differ in several features, as whole routes do.
func (p *Pattern) wide() bool { return bits.OnesCount16(p.Wild) > 1 }

func (p *Pattern) equal(q *Pattern) bool { return p.Wild == q.Wild && p.differs(&q.Kind) == 0 }

// describe puts p into words, as in "GET /accounts/7/orders/*", given a call that matches it.
func (p *Pattern) describe(example Call) string {
	var words [firstSegment]string
	var path strings.Builder
	example.each(func(feature int, text string) {
		if p.Wild&(1<<feature) != 0 && text != "" {
			text = "*"
		} else if feature >= firstSegment && !plainSegment.MatchString(text) {
			text = "…"
		}
		if feature < firstSegment {
			words[feature] = text
		} else {
			path.WriteString("/" + text)
		}
	})
	return strings.Join(strings.Fields(words[featureMethod]+" "+path.String()+" "+words[featureModel]+" "+words[featureOperation]), " ")
}

// plainSegment matches a number, a version, or a word or two. Any other segment is
// not shown, since some APIs take a key in the path and not all of them are known.
var plainSegment = regexp.MustCompile(`^(-?\d{0,10}|v\d\w{0,6}|[a-z]{1,14}(([-_.][A-Za-z]|[A-Z])[a-z]{1,11})?)$`)

// lastSegment returns the bit of the last segment of k's path, which is where an item's id would be.
func (k *Kind) lastSegment() uint16 {
	last := features - 1
	for last > firstSegment && k[last] == 0 {
		last--
	}
	return 1 << last
}
