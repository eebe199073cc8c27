package kafkatest

import (
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"hash"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/muster/muster/internal/testing/testkit"
)

// Topic is a topic of one test. Each method returns once its change can be seen.
type Topic struct {
	Name string
	// URL names it at the broker's plain listener.
	URL string

	t      *testing.T
	broker *Broker
	client *kgo.Client
}

// NewTopic makes a topic that keeps its records for ever.
func (b *Broker) NewTopic(t *testing.T, partitions int32) *Topic {
	t.Helper()
	name := "events-" + rand.Text()[:8]
	topic := &Topic{Name: name, URL: "kafka://" + b.Plain + "/" + name, t: t, broker: b}
	topic.create(partitions)
	return topic
}

// Producer returns a new client that writes each record to the partition that it names.
func (p *Topic) Producer(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(p.broker.Plain), kgo.DefaultProduceTopic(p.Name), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(50*time.Millisecond), kgo.DisableClientMetrics(),
	)...)
	testkit.NoError(p.t, err)
	p.t.Cleanup(client.Close)
	return client
}

func (p *Topic) create(partitions int32) {
	p.t.Helper()
	p.client = p.Producer(kgo.DisableIdempotentWrite())
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: p.Name, NumPartitions: partitions, ReplicationFactor: 1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms", Value: new("-1")}},
	}}
	p.check(ask[*kmsg.CreateTopicsResponse](p, request).Topics[0].ErrorCode)
	p.awaitPartitions(partitions)
}

func ask[R kmsg.Response](p *Topic, request kmsg.Request) R {
	p.t.Helper()
	response, err := p.client.Broker(1).RetriableRequest(p.t.Context(), request)
	testkit.NoError(p.t, err)
	return response.(R)
}

func (p *Topic) check(code int16) {
	p.t.Helper()
	testkit.NoError(p.t, kerr.ErrorForCode(code))
}

func (p *Topic) awaitPartitions(count int32) {
	p.t.Helper()
	for partition := range count {
		p.Start(partition)
	}
}

// Start returns a partition's first offset.
func (p *Topic) Start(partition int32) (offset int64) {
	p.t.Helper()
	asked := kmsg.NewListOffsetsRequestTopicPartition()
	asked.Partition, asked.Timestamp = partition, -2
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.Name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}}}
	testkit.NoError(p.t, eventually(func(ctx context.Context) error {
		response, err := request.RequestWith(ctx, p.client.Broker(1))
		if err != nil {
			return err
		}
		offset = response.Topics[0].Partitions[0].Offset
		return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	}))
	return offset
}

// Produce writes records.
func (p *Topic) Produce(records ...*kgo.Record) {
	p.t.Helper()
	testkit.NoError(p.t, p.client.ProduceSync(p.t.Context(), records...).FirstErr())
}

// Begin writes records in a transaction, and returns the function that commits or aborts it.
func (p *Topic) Begin(records ...*kgo.Record) (end func(commit bool)) {
	p.t.Helper()
	client := p.Producer(kgo.TransactionalID(rand.Text()), kgo.TransactionTimeout(5*time.Minute))
	testkit.NoError(p.t, client.BeginTransaction())
	testkit.NoError(p.t, client.ProduceSync(p.t.Context(), records...).FirstErr())
	return func(commit bool) {
		p.t.Helper()
		testkit.NoError(p.t, client.EndTransaction(p.t.Context(), kgo.TransactionEndTry(commit)))
	}
}

// Grow gives the topic a larger number of partitions.
func (p *Topic) Grow(partitions int32) {
	p.t.Helper()
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: p.Name, Count: partitions}}
	p.check(ask[*kmsg.CreatePartitionsResponse](p, request).Topics[0].ErrorCode)
	p.awaitPartitions(partitions)
	p.client = p.Producer(kgo.DisableIdempotentWrite())
}

// Remake deletes the topic, and makes another of its name.
func (p *Topic) Remake(partitions int32) {
	p.t.Helper()
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: &p.Name}}
	p.check(ask[*kmsg.DeleteTopicsResponse](p, request).Topics[0].ErrorCode)
	described := kmsg.NewPtrMetadataRequest()
	described.Topics = []kmsg.MetadataRequestTopic{{Topic: &p.Name}}
	testkit.NoError(p.t, eventually(func(context.Context) error {
		if ask[*kmsg.MetadataResponse](p, described).Topics[0].ErrorCode == 0 {
			return errors.New("the topic is still there")
		}
		return nil
	}))
	p.create(partitions)
}

// DeleteBefore makes a partition start at an offset, or with -1 at its end.
func (p *Topic) DeleteBefore(partition int32, offset int64) {
	p.t.Helper()
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{
		Topic: p.Name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}},
	}}
	p.check(ask[*kmsg.DeleteRecordsResponse](p, request).Topics[0].Partitions[0].ErrorCode)
}

// Configure changes some of the topic's settings. The broker obeys them a little later.
func (p *Topic) Configure(settings map[string]string) {
	p.t.Helper()
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: p.Name}
	for name, value := range settings {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: &value})
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = append(request.Resources, resource)
	p.check(ask[*kmsg.IncrementalAlterConfigsResponse](p, request).Resources[0].ErrorCode)
}

// Expire has retention delete a partition's records, up to an offset at least.
func (p *Topic) Expire(partition int32, offset int64) {
	p.t.Helper()
	p.Configure(map[string]string{"retention.ms": "3600000"})
	testkit.NoError(p.t, eventually(func(context.Context) error {
		if start := p.Start(partition); start < offset {
			return fmt.Errorf("the partition still starts at %d", start)
		}
		return nil
	}))
}

// AddScramUser lets User in by SCRAM, a moment later.
func (p *Topic) AddScramUser() {
	p.t.Helper()
	const iterations = 4096
	for mechanism, digest := range map[int8]func() hash.Hash{1: sha256.New, 2: sha512.New} {
		salt := []byte(rand.Text())
		request := kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
		request.Upsertions = []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{
			Name: User, Mechanism: mechanism, Iterations: iterations, Salt: salt,
			SaltedPassword: testkit.Must(pbkdf2.Key(digest, Password, salt, iterations, digest().Size())),
		}}
		p.check(ask[*kmsg.AlterUserSCRAMCredentialsResponse](p, request).Results[0].ErrorCode)
	}
}
