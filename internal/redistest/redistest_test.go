package redistest

import (
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRestartIsEmptyAndKeepsTheAddress(t *testing.T) {
	s := Start(t)
	addr := s.Addr
	s.must("SET greeting hello")

	s.Kill()
	select {
	case <-s.exited:
	default:
		t.Fatal("Kill returned before the process ended")
	}

	s.Restart()
	assert.Equal(t, addr, s.Addr)
	reply, err := s.ask("EXISTS greeting")
	require.NoError(t, err)
	assert.Contains(t, reply, ":0\r\n")
}

func TestSilentAcceptsAndNeverAnswers(t *testing.T) {
	conn, err := net.Dial("tcp", Silent(t))
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte("PING\r\n"))
	require.NoError(t, err)
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(20*time.Millisecond)))
	_, err = conn.Read(make([]byte, 1))
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

// An ending records how a test was stopped.
type ending struct {
	testing.TB
	how chan string
}

func (e ending) Skip(...any)           { e.how <- "skipped"; runtime.Goexit() }
func (e ending) Fatalf(string, ...any) { e.how <- "failed"; runtime.Goexit() }

func TestWithoutRedisServer(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for ci, want := range map[string]string{"": "skipped", "true": "failed"} {
		t.Setenv("CI", ci)
		e := ending{TB: t, how: make(chan string)}
		go Start(e)
		assert.Equal(t, want, <-e.how, "CI=%s", ci)
	}
}
