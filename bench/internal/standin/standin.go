// Package standin plays vendors' APIs well enough for their own SDKs, with each
// vendor's rate-limit headers and refusals. The stand-ins keep the vendors'
// windows of a minute or an hour, so they are meant for testing/synctest.
package standin

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"
)

// URL is the address to give an SDK. Only the transport from [Serve] reaches it.
const URL = "http://api.test/"

// Serve runs a real HTTP server for h until the test ends, and returns a
// transport connected to it. They talk over pipes, since a goroutine that waits
// on a socket would stop virtual time. Each request takes up to 100 ms to arrive.
func Serve(t testing.TB, h http.Handler) http.RoundTripper {
	l := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(rand.N(100 * time.Millisecond))
		h.ServeHTTP(w, r)
	})}
	go server.Serve(l) //nolint:errcheck // it reports only that it was shut down
	transport := &http.Transport{DialContext: l.dial, MaxIdleConnsPerHost: 64}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		if err := server.Shutdown(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return transport
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

// Refusing returns an API that refuses every request and asks for a second's
// pause, which draws out all the retries that a client has.
func Refusing() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		setRetryAfter(w.Header(), time.Second)
		writeJSON(w, http.StatusTooManyRequests, `{"error":{"type":"rate_limit_error","message":"Slow down."}}`)
	})
}

func setRetryAfter(h http.Header, wait time.Duration) {
	h.Set("Retry-After", fmt.Sprint(math.Ceil(wait.Seconds())))
}

func writeJSON(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body) // a client that has gone reports it
}

// ceilSecond rounds up, for the vendors that report a reset in whole seconds.
func ceilSecond(t time.Time) time.Time { return t.Add(time.Second - 1).Truncate(time.Second) }
