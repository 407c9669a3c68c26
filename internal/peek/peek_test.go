package peek_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/internal/peek"
)

// A source is a body that counts how often it is closed.
type source struct {
	io.Reader
	closes   int
	closeErr error
}

func (s *source) Close() error {
	s.closes++
	return s.closeErr
}

func rest(t *testing.T, resp *http.Response) string {
	t.Helper()
	data, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return string(data)
}

func TestLosesNothing(t *testing.T) {
	text := strings.Repeat("0123456789", 1000)
	for _, wrap := range []func(io.Reader) io.Reader{iotest.HalfReader, iotest.DataErrReader, iotest.OneByteReader} {
		for _, limits := range [][]int{{0}, {3, 5000, 2}, {len(text)}, {3, 1 << 30}} {
			synctest.Test(t, func(t *testing.T) {
				resp := &http.Response{Body: io.NopCloser(wrap(strings.NewReader(text)))}
				for _, limit := range limits {
					assert.Equal(t, text[:min(limit, len(text))], string(peek.Body(resp, limit)))
				}
				assert.Equal(t, text, rest(t, resp))
			})
		}
	}
}

func TestReadsNoMoreThanTheLimit(t *testing.T) {
	text := strings.NewReader("0123456789")
	src := &source{Reader: text}
	resp := &http.Response{Body: src}
	peek.Body(resp, 4)
	assert.Equal(t, 6, text.Len())
	assert.Zero(t, src.closes)

	require.NoError(t, resp.Body.Close())
	assert.Equal(t, 1, src.closes)
	_, err := resp.Body.Read(make([]byte, 1))
	assert.ErrorIs(t, err, http.ErrBodyReadAfterClose)
}

func TestClosesOnceAtTheEnd(t *testing.T) {
	src := &source{Reader: strings.NewReader("all"), closeErr: errors.New("close failed")}
	resp := &http.Response{Body: src}
	peek.Body(resp, 10)
	assert.Equal(t, 1, src.closes)
	assert.Equal(t, "all", rest(t, resp))
	assert.Equal(t, src.closeErr, resp.Body.Close())
	assert.Equal(t, 1, src.closes)
}

func TestReplaysAnError(t *testing.T) {
	// The reader fails on its second read only.
	resp := &http.Response{Body: io.NopCloser(iotest.TimeoutReader(strings.NewReader("part")))}
	assert.Equal(t, "part", string(peek.Body(resp, 10)))
	data, err := io.ReadAll(resp.Body)
	assert.Equal(t, "part", string(data))
	assert.ErrorIs(t, err, iotest.ErrTimeout)
}

func TestNoBody(t *testing.T) {
	for _, body := range []io.ReadCloser{nil, http.NoBody} {
		resp := &http.Response{Body: body}
		assert.Empty(t, peek.Body(resp, 10))
		assert.Equal(t, body, resp.Body)
	}
}

func TestGivesUpOnATrickle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		go func() {
			defer w.Close()
			for _, digit := range "0123456789" {
				time.Sleep(300 * time.Millisecond)
				fmt.Fprintf(w, "%c", digit)
			}
		}()
		resp, start := &http.Response{Body: r}, time.Now()
		assert.Equal(t, "012", string(peek.Body(resp, 10)))
		assert.Equal(t, time.Second, time.Since(start))
		assert.Equal(t, "012345", string(peek.Body(resp, 10)))
		assert.Equal(t, "0123456789", rest(t, resp))
	})
}

// The bubble fails this test if a goroutine outlives it.
func TestCancelAndCloseEndAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		r, _ := io.Pipe()
		resp := &http.Response{Body: r, Request: httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)}
		start := time.Now()
		assert.Empty(t, peek.Body(resp, 10))
		assert.Equal(t, time.Millisecond, time.Since(start))

		time.AfterFunc(time.Minute, func() { resp.Body.Close() })
		_, err := io.ReadAll(resp.Body)
		assert.ErrorIs(t, err, io.ErrClosedPipe)
	})
}

type idleReader struct{}

func (idleReader) Read([]byte) (int, error) { return 0, nil }

func TestGivesUpOnEmptyReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Empty(t, peek.Body(&http.Response{Body: io.NopCloser(idleReader{})}, 10))
	})
}

func TestFreesTheConnection(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.RemoteAddr)
	}))
	defer api.Close()
	var addrs [2]string
	for i := range addrs {
		resp, err := api.Client().Get(api.URL)
		require.NoError(t, err)
		addrs[i] = string(peek.Body(resp, 100))
	}
	assert.NotEmpty(t, addrs[0])
	assert.Equal(t, addrs[0], addrs[1])
}

func ExampleBody() {
	resp := &http.Response{Body: io.NopCloser(strings.NewReader("slow down, please"))}
	fmt.Printf("%s\n", peek.Body(resp, 9))

	whole, _ := io.ReadAll(resp.Body)
	fmt.Printf("%s\n", whole)
	// Output:
	// slow down
	// slow down, please
}
