"""Use the embeddings without labels: cluster series, and find those most like a new one."""

from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cauker.data.labelled import open_archive
from cauker.models import CauKerTransformer

(motions,) = open_archive(datasets=["BasicMotions"])  # four activities, recorded by a smart watch
embedder = make_pipeline(CauKerTransformer(), StandardScaler())
embeddings = embedder.fit_transform(motions.train)

clusters = KMeans(4, n_init=10, random_state=0).fit_predict(embeddings)
print(f"Agreement with the activities: {adjusted_rand_score(motions.train_labels, clusters):.2f}")

index = NearestNeighbors(n_neighbors=3, metric="cosine").fit(embeddings)
(nearest,) = index.kneighbors(embedder.transform(motions.test[:1]), return_distance=False)
print("The new series shows", motions.classes[motions.test_labels[0]])
print("The nearest ones show", [motions.classes[motions.train_labels[at]] for at in nearest])
