// See replay.c. It also fails if a frame allocates, or if a mistake isn't refused.
using System;
using System.IO;
using AffectEdge;

static class Replay
{
    static void Refuses<T>(Action mistake) where T : Exception
    {
        try { mistake(); } catch (T) { return; }
        throw new Exception("no " + typeof(T));
    }

    static int Report(AffectModel model, float[] found, int at)
    {
        for (int i = 0; i < AffectModel.Outputs; i++)
            found[at++] = model.Ready ? model.Score((AffectModel.Output)i) : -99;
        return at;
    }

    static void Play(AffectModel model, double[] rows, float[] found)
    {
        int at = 0;
        for (int row = 0; row < rows.Length; row += 1 + AffectModel.Features)
        {
            for (int i = 0; i < AffectModel.Features; i++)
                if (row == 0 || !double.IsNaN(rows[row + 1 + i]))
                    model[(AffectModel.Feature)i] = (float)rows[row + 1 + i];
            model.Push(rows[row]);
            at = Report(model, found, at);
        }
        model.Finish();
        at = Report(model, found, at);
        for (int i = 0; i < AffectModel.Features; i++) found[at++] = model.Clipped((AffectModel.Feature)i);
    }

    static void Main()
    {
#if NETCOREAPP3_0_OR_GREATER
        AffectModel.UseLibrariesIn(Path.GetFullPath("lib"));
#endif
        var input = new MemoryStream();
        Console.OpenStandardInput().CopyTo(input);
        var rows = new double[input.Length / 8];
        Buffer.BlockCopy(input.ToArray(), 0, rows, 0, (int)input.Length);
        int frames = rows.Length / (1 + AffectModel.Features);
        var found = new float[(frames + 1) * AffectModel.Outputs + AffectModel.Features];

        var model = new AffectModel();
        Refuses<ArgumentOutOfRangeException>(() => model.Push(double.NaN));
        Refuses<ArgumentException>(() => AffectModel.Predict(new float[1], new float[AffectModel.Outputs]));
        Refuses<InvalidOperationException>(() => { for (int t = 0; t < 999; t++) { model[0] = 1; model.Push(t / 4.0); } });
        model.Reset();
        Play(model, rows, found); // the first calls compile and bind
        model.Reset();
        long before = GC.GetAllocatedBytesForCurrentThread();
        Play(model, rows, found);
        if (GC.GetAllocatedBytesForCurrentThread() != before) throw new Exception("frames allocate");
        GC.KeepAlive(new byte[100000]);
        if (GC.GetAllocatedBytesForCurrentThread() == before) throw new Exception("nothing is counted");

        var bytes = new byte[4 * found.Length];
        Buffer.BlockCopy(found, 0, bytes, 0, bytes.Length);
        Console.OpenStandardOutput().Write(bytes, 0, bytes.Length);
    }
}
