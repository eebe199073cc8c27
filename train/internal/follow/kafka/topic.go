package kafka

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/muster/muster/internal/launch/setting"
)

const (
	// These stand for a time in ListOffsets.
	latestOffset, earliestOffset = -1, -2
	// These are the protocol's isolation levels.
	readUncommitted, readCommitted = 0, 1

	// fetchBytes bounds what a broker sends at once, except that it always sends one whole batch.
	fetchBytes = 16 << 20
	// Once unpackedBytes of a partition's answer are decompressed, the rest is left for another fetch. One batch may have batchBytes.
	unpackedBytes, batchBytes = 16 << 20, 256 << 20
)

// topic sends requests about one topic. It is safe for concurrent use.
type topic struct {
	name   string
	client *kgo.Client
	// reached says that a broker has described the topic to this process.
	reached atomic.Bool
}

// connect only checks the settings. Connections are made when they are needed, and then kept.
func connect(config Config) (*topic, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	if err := config.Options.checkFiles(); err != nil {
		return nil, setting.Invalid("%v", err)
	}
	brokers, name, _ := parseURL(config.URL)
	client, err := kgo.NewClient(
		kgo.SeedBrokers(brokers...), kgo.ClientID("muster"), kgo.Dialer(config.Options.dial), kgo.SASL(config.Options.mechanisms()...),
		kgo.DisableClientMetrics(), kgo.MaxDecompressBatchBytes(batchBytes), kgo.ConnIdleTimeout(5*time.Minute),
		// The callers retry, so that they can say what is wrong meanwhile.
		kgo.RequestRetries(1), kgo.RetryTimeout(time.Second),
	)
	return &topic{name: name, client: client}, err
}

func (t *topic) close() { t.client.Close() }

// placement says where a topic's partitions are. A request that goes by an old one fails.
type placement struct {
	// id tells the topic from an earlier one of the same name. It is zero before Kafka 2.8.
	id      [16]byte
	leaders []leader
}

type leader struct{ broker, epoch int32 }

func (p *placement) topicID() string { return hex.EncodeToString(p.id[:]) }

// replaces reports whether the topic is known to be another than the one of an earlier id.
func (p *placement) replaces(id string) bool {
	unknown := new(placement).topicID()
	return id != p.topicID() && id != unknown && p.topicID() != unknown
}

func (p *placement) partitions() []int32 {
	all := make([]int32, len(p.leaders))
	for i := range all {
		all[i] = int32(i)
	}
	return all
}

// locate asks for the topic's placement. It never makes the topic.
func (t *topic) locate(ctx context.Context) (*placement, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &t.name}}
	response, err := request.RequestWith(ctx, t.client)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 {
		return nil, errors.New("the broker does not describe it")
	}
	described := response.Topics[0]
	if err := kerr.ErrorForCode(described.ErrorCode); err != nil {
		return nil, err
	}
	t.reached.Store(true)
	at := &placement{id: described.TopicID, leaders: slices.Repeat([]leader{{broker: -1}}, len(described.Partitions))}
	for _, p := range described.Partitions {
		if p.Partition >= 0 && int(p.Partition) < len(at.leaders) {
			at.leaders[p.Partition] = leader{p.Leader, p.LeaderEpoch}
		}
	}
	return at, nil
}

// askLeaders sends a request to the leader of each of some partitions, all at once.
func (t *topic) askLeaders(
	ctx context.Context, at *placement, partitions []int32, request func(led []int32) kmsg.Request,
) ([]kmsg.Response, error) {
	led := map[int32][]int32{}
	for _, p := range partitions {
		if int(p) >= len(at.leaders) || at.leaders[p].broker < 0 {
			return nil, fmt.Errorf("partition %d has no leader", p)
		}
		led[at.leaders[p].broker] = append(led[at.leaders[p].broker], p)
	}
	responses, failures := make([]kmsg.Response, len(led)), make([]error, len(led))
	var asking sync.WaitGroup
	for i, broker := range slices.Sorted(maps.Keys(led)) {
		asking.Go(func() { responses[i], failures[i] = t.client.Broker(int(broker)).Request(ctx, request(led[broker])) })
	}
	asking.Wait()
	for _, err := range failures {
		if err != nil {
			return nil, err
		}
	}
	return responses, nil
}

func partitionError(partition int32, err error) error {
	// The cause is kept only as text, as a partition that is on the move must not be taken for a topic that does not exist.
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("partition %d: %s", partition, err.Error())
	}
	return fmt.Errorf("partition %d: %w", partition, err)
}

// offsets returns the first offset at or after a time in each of some partitions, or -1 where there is none.
func (t *topic) offsets(ctx context.Context, at *placement, partitions []int32, when int64, isolation int8) (map[int32]int64, error) {
	responses, err := t.askLeaders(ctx, at, partitions, func(led []int32) kmsg.Request {
		asked := kmsg.ListOffsetsRequestTopic{Topic: t.name}
		for _, p := range led {
			one := kmsg.NewListOffsetsRequestTopicPartition()
			one.Partition, one.CurrentLeaderEpoch, one.Timestamp = p, at.leaders[p].epoch, when
			asked.Partitions = append(asked.Partitions, one)
		}
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel, request.Topics = isolation, []kmsg.ListOffsetsRequestTopic{asked}
		return request
	})
	if err != nil {
		return nil, err
	}
	found := make(map[int32]int64, len(partitions))
	for _, response := range responses {
		for _, answered := range response.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range answered.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return nil, partitionError(p.Partition, err)
				}
				found[p.Partition] = p.Offset
			}
		}
	}
	if len(found) != len(partitions) {
		return nil, errors.New("a broker left partitions out of its answer")
	}
	return found, nil
}

// bounds returns where some partitions start and end, open transactions included. A new leader gives no end until it knows the true one.
func (t *topic) bounds(ctx context.Context, at *placement, partitions []int32) (starts, ends map[int32]int64, err error) {
	if starts, err = t.offsets(ctx, at, partitions, earliestOffset, readUncommitted); err != nil {
		return nil, nil, err
	}
	ends, err = t.offsets(ctx, at, partitions, latestOffset, readUncommitted)
	return starts, ends, err
}

// want is where a fetch starts in a partition, and about how many bytes it should bring.
type want struct{ offset, bytes int64 }

// fetched is what a fetch brought of a partition.
type fetched struct {
	// rows are the committed records that have a value.
	rows []*kgo.Record
	// next is the offset after all that was brought, and stable is the last stable offset.
	next, stable int64
}

// fetch reads some partitions once, and does not wait for records. A broker may leave a partition out, or bring nothing of it.
func (t *topic) fetch(ctx context.Context, at *placement, wants map[int32]want, visit func(int32, fetched) error) error {
	responses, err := t.askLeaders(ctx, at, slices.Collect(maps.Keys(wants)), func(led []int32) kmsg.Request {
		asked := kmsg.FetchRequestTopic{Topic: t.name, TopicID: at.id}
		for _, p := range led {
			one := kmsg.NewFetchRequestTopicPartition()
			one.Partition, one.CurrentLeaderEpoch = p, at.leaders[p].epoch
			one.FetchOffset, one.PartitionMaxBytes = wants[p].offset, int32(min(wants[p].bytes, fetchBytes))
			asked.Partitions = append(asked.Partitions, one)
		}
		request := kmsg.NewPtrFetchRequest()
		request.ReplicaID, request.MaxBytes, request.IsolationLevel = -1, fetchBytes, readCommitted
		request.Topics = []kmsg.FetchRequestTopic{asked}
		return request
	})
	if err != nil {
		return err
	}
	for _, response := range responses {
		if err := t.unpack(response.(*kmsg.FetchResponse), wants, visit); err != nil {
			return err
		}
	}
	return nil
}

func (t *topic) unpack(response *kmsg.FetchResponse, wants map[int32]want, visit func(int32, fetched) error) error {
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return err
	}
	for _, answered := range response.Topics {
		for i := range answered.Partitions {
			p := &answered.Partitions[i]
			wanted, wasAsked := wants[p.Partition]
			if !wasAsked {
				continue
			}
			options := kgo.ProcessFetchPartitionOpts{Offset: wanted.offset, IsolationLevel: kgo.ReadCommitted(), Partition: p.Partition}
			decompressor := &rationed{inner: t.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)}
			got, next := kgo.ProcessFetchPartition(options, p, decompressor, nil)
			if got.Err != nil && !decompressor.refused {
				return partitionError(p.Partition, got.Err)
			}
			rows := slices.DeleteFunc(got.Records, func(r *kgo.Record) bool { return r.Value == nil })
			if err := visit(p.Partition, fetched{rows: rows, next: next, stable: got.LastStableOffset}); err != nil {
				return err
			}
		}
	}
	return nil
}

// rationed is a decompressor that refuses further batches once it has given unpackedBytes.
type rationed struct {
	inner   kgo.Decompressor
	given   int
	refused bool
}

func (r *rationed) Decompress(batch []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	r.refused = r.given >= unpackedBytes
	if r.refused {
		return nil, errors.New("enough has been decompressed")
	}
	unpacked, err := r.inner.Decompress(batch, codec)
	r.given += len(unpacked)
	return unpacked, err
}
