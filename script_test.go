package ratepace_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratepace/ratepace"
)

var quiet = slog.New(slog.DiscardHandler)

// inBubble runs f as a subtest in virtual time.
func inBubble(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// A script is a Base that answers as its test says, and keeps what it is sent.
type script struct {
	answer func(n int, req *http.Request) (*http.Response, error) // n counts from 0
	start  time.Time

	mu   sync.Mutex
	hits []hit
}

type hit struct {
	at         time.Duration
	path, body string
}

// scripted returns a Transport over a script.
func scripted(answer func(n int, req *http.Request) (*http.Response, error)) (*ratepace.Transport, *script) {
	s := &script{answer: answer, start: time.Now()}
	return &ratepace.Transport{Base: s, Logger: quiet}, s
}

// inTurn answers with each reply in turn, and with the last from then on.
func inTurn(replies ...func() *http.Response) (*ratepace.Transport, *script) {
	return scripted(func(n int, _ *http.Request) (*http.Response, error) { return replies[min(n, len(replies)-1)](), nil })
}

func (s *script) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
		req.Body.Close()
	}
	s.mu.Lock()
	n := len(s.hits)
	s.hits = append(s.hits, hit{time.Since(s.start), req.URL.Path, string(body)})
	s.mu.Unlock()
	return s.answer(n, req)
}

func (s *script) seen() []hit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]hit(nil), s.hits...)
}

// times returns when each request was sent, in seconds.
func (s *script) times() []float64 {
	var at []float64
	for _, h := range s.seen() {
		at = append(at, h.at.Seconds())
	}
	return at
}

// reply makes responses with the given status and "Name: value" lines.
func reply(status int, lines ...string) func() *http.Response {
	return func() *http.Response {
		resp := &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(fmt.Sprint("status ", status)))}
		for _, line := range lines {
			name, value, _ := strings.Cut(line, ": ")
			resp.Header.Add(name, value)
		}
		return resp
	}
}

// counted makes successes on a policy of 100 a minute.
func counted(remaining, reset int) func() *http.Response {
	return reply(200, `RateLimit-Policy: "refunds";q=100;w=60`, fmt.Sprintf(`RateLimit: "refunds";r=%d;t=%d`, remaining, reset))
}

// countdown answers as a window of 100 a minute that has that much left, and
// that many seconds to run, after its first request.
func countdown(remaining, reset int) (*ratepace.Transport, *script) {
	var mu sync.Mutex
	end, left := time.Now().Add(time.Duration(reset)*time.Second), remaining+1
	return scripted(func(int, *http.Request) (*http.Response, error) {
		mu.Lock()
		defer mu.Unlock()
		for !time.Now().Before(end) {
			end, left = end.Add(time.Minute), 100
		}
		left--
		resp := counted(max(left, 0), int((time.Until(end)+time.Second-1)/time.Second))()
		if left < 0 {
			resp.StatusCode = 429
		}
		return resp, nil
	})
}

func request(ctx context.Context, method, path, body string, lines ...string) *http.Request {
	var r io.Reader
	if body != "" {
		r = strings.NewReader(body)
	}
	if strings.HasPrefix(path, "/") {
		path = "http://api.test" + path
	}
	req, err := http.NewRequestWithContext(ctx, method, path, r)
	if err != nil {
		panic(err)
	}
	req.Header = reply(0, lines...)().Header
	return req
}

// status sends req and returns the status of a reply that it has read and closed.
func status(rt http.RoundTripper, req *http.Request) (int, error) {
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, err
}

// succeed sends req and expects a 200.
func succeed(t *testing.T, rt http.RoundTripper, req *http.Request) {
	t.Helper()
	code, err := status(rt, req)
	assert.NoError(t, err)
	assert.Equal(t, 200, code)
}

// get sends n requests one after another, and expects a 200 for each.
func get(t *testing.T, rt http.RoundTripper, path string, n int) {
	t.Helper()
	for range n {
		succeed(t, rt, request(t.Context(), "GET", path, ""))
	}
}

// crowd starts n callers in order, and returns a function that waits for them.
func crowd(n int, call func(i int)) (wait func()) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { call(i) })
		synctest.Wait()
	}
	return wg.Wait
}

func hinted(t *testing.T, h ratepace.Hints) context.Context {
	return ratepace.WithHints(t.Context(), h)
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// A trackedBody counts its Close calls and the bytes read from it.
type trackedBody struct {
	io.Reader
	closed, read atomic.Int64
}

func track(s string) *trackedBody { return &trackedBody{Reader: strings.NewReader(s)} }

func (b *trackedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.read.Add(int64(n))
	return n, err
}

func (b *trackedBody) Close() error {
	b.closed.Add(1)
	return nil
}
