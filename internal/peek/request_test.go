package peek_test

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/internal/peek"
)

type closeCounter struct {
	io.Reader
	closes int
}

func (c *closeCounter) Close() error {
	c.closes++
	return nil
}

func TestRequest(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		size, declared   int
		stored, arriving bool
		seen             int
	}{
		"small":                 {100, 100, true, false, 100},
		"longer than declared":  {100, 50, true, false, 51},
		"shorter than declared": {100, 200, true, false, 100},
		"large":                 {2 * mib, 2 * mib, true, false, 2 * mib},
		"of unknown length":     {100, -1, true, false, 100},
		"a stream":              {100, 100, false, false, 0},
		"arriving":              {mib, mib, false, true, mib},
		"arriving, large":       {2 * mib, 2 * mib, false, true, 16<<10 + 1},
		"arriving in chunks":    {100, -1, false, true, 0},
	} {
		t.Run(name, func(t *testing.T) {
			text := strings.Repeat("0123", c.size/4)
			body := &closeCounter{Reader: strings.NewReader(text)}
			req := &http.Request{Body: body, ContentLength: int64(c.declared)}
			if c.stored {
				req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }
			}
			if c.arriving {
				req.RequestURI = "/"
			}
			var seen strings.Builder
			next := cmp.Or(peek.Request(req, &seen), req.Body)
			assert.Equal(t, c.seen, seen.Len())

			sent, err := io.ReadAll(next)
			require.NoError(t, errors.Join(err, next.Close()))
			assert.True(t, string(sent) == text, "the body changed")
			assert.Equal(t, 1, body.closes)
			assert.Same(t, body, req.Body)
		})
	}
}

// A reader may fail only once, and only at its end, as one that checks a sum does.
func TestRequestLeavesAnErrorForTheSender(t *testing.T) {
	for _, declared := range []int64{2, 4} {
		body := iotest.TimeoutReader(strings.NewReader("01"))
		next := peek.Request(&http.Request{Body: io.NopCloser(body), ContentLength: declared, RequestURI: "/"}, io.Discard)
		sent, err := io.ReadAll(next)
		assert.Equal(t, "01", string(sent))
		assert.ErrorIs(t, err, iotest.ErrTimeout, "%d bytes declared", declared)
	}
}

func TestPrefixStopsACopyAtItsLimit(t *testing.T) {
	start, long := peek.Prefix{Limit: 5}, strings.NewReader("0123456789")
	_, err := io.Copy(&start, iotest.OneByteReader(long))
	require.Error(t, err)
	assert.Equal(t, "01234", start.String())
	assert.Equal(t, 4, long.Len())
}
