// Package kafkatest gives tests a real Apache Kafka broker on loopback, in KRaft mode. It needs Linux, java on PATH, and the jars of
// pom.xml in the folder that MUSTER_KAFKA_JARS names.
package kafkatest
